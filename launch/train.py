from icl_noise.sweep.main import main

if __name__ == "__main__":
    main()
